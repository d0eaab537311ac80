"""Reading and writing videos, one frame at a time."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import av.logging
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from mmseg_tapadl.datasets.images import check_size
from mmseg_tapadl.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
_LONGEST_SIDE = 4096  # of a written video; players give up beyond it
_TICK = Fraction(1, 120_000)  # of a written video. Milliseconds and all usual frame times are multiples of it
_ZEROED = re.compile(bytes(256) + b"[^\0\1]")  # H.264 and H.265 hold a run of zeros only before a start code


def is_video(path: str | Path) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def thin_images(files: Sequence[Path], every: int) -> list[Path]:
    """All the videos, and every such image."""
    images = set([file for file in files if not is_video(file)][::every])
    return [file for file in files if file in images or is_video(file)]


@dataclass(frozen=True)
class Frame:
    """A decoded frame. It is converted to RGB only if `pixels` is called."""

    number: int
    time: Fraction  # seconds since the first frame. It grows with every frame
    duration: Fraction
    aspect: Fraction  # a pixel's width over its height, as shown
    _decoded: av.VideoFrame
    _converter: VideoReformatter

    def pixels(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB, turned and mirrored as a player shows it."""
        pixels = self._converter.reformat(self._decoded, format="rgb24").to_ndarray()
        transposed, down, across = _orientation(self._decoded)
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across])


class Video:
    """A video file, which iterates over its frames' pixels. A damaged file raises an `InputError`.

    Most damage shows at once, as the file is read through without decoding it. The rest shows when its frame is due.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        with _complaints() as complaints, self._opened() as (container, stream):
            check_size(stream.width, stream.height, path)
            rate = stream.average_rate or stream.guessed_rate or 0
            self.rate = Fraction(rate).limit_denominator(1001) if 0.01 <= rate <= 1000 else Fraction(25)
            size, last = path.stat().st_size, -1
            if any(entry.pos + entry.size > size for entry in stream.index_entries):
                raise self._damaged("its index points past its end")
            escaped = stream.codec_context.name in ("h264", "hevc")
            for packet in container.demux(stream):
                if packet.is_corrupt or (escaped and packet.size and _ZEROED.search(packet)):
                    raise self._damaged(f"frame {self.count} is not whole")
                if packet.size:
                    self.count, last = self.count + (not packet.is_discard), packet.dts or 0
            if complaint := next((text for _, source, text in complaints if source == container.format.name), None):
                raise self._damaged(complaint.strip())
            end = last + max(1, math.ceil(last / max(1, self.count - 1)))  # AVI's `frames` counts ticks of its clock
            if container.format.name == "avi" and end < stream.frames:  # its reader skips damage without a word
                raise self._damaged(f"it lists {stream.frames} frames and holds {end}")

    def __iter__(self) -> Iterator[np.ndarray]:
        return (frame.pixels() for frame in self.frames())

    def frames(self) -> Iterator[Frame]:
        """The frames with their timestamps. One without a timestamp follows the frame before it."""
        number, converter = -1, VideoReformatter()  # a frame's own would be set up anew for each
        time = duration = Fraction(0)
        shift, last_stamp = Fraction(0), None
        with self._opened() as (container, stream):
            tick, aspect = stream.time_base or 1 / self.rate, stream.sample_aspect_ratio or Fraction(1)
            for number, decoded in enumerate(container.decode(stream)):
                if decoded.is_corrupt:
                    raise self._damaged(f"frame {number} is not whole")
                stamp = decoded.dts if container.format.name == "avi" else decoded.pts  # AVI stores no other
                if stamp is None:
                    time += duration
                else:
                    if last_stamp is None or stamp < last_stamp:  # the clock starts, or restarts in a joined file
                        shift = time + duration - stamp * tick
                    time, last_stamp = max(stamp * tick + shift, time + _TICK if number else time), stamp
                duration = decoded.duration * tick if decoded.duration else 1 / self.rate
                shown = 1 / aspect if _orientation(decoded)[0] else aspect
                yield Frame(number, time, duration, shown, decoded, converter)
        if number < 0:
            raise self._damaged("it holds no frame")

    @contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:  # by its absolute path, or FFmpeg would take the start of `12:30.mp4` for a protocol
            with av.open(str(self.path.absolute()), metadata_errors="ignore") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(f"{self.path} holds no video that can be decoded. Convert it to an H.264 .mp4.")
                stream.codec_context.thread_count = 1  # with more, H.264's decoder marks no damaged frame
                yield container, stream
        except av.FFmpegError as error:
            raise self._damaged(error.strerror) from error

    def _damaged(self, reason: str | None) -> InputError:
        return InputError(
            f"{self.path} cannot be read as a video, as it is damaged or cut short ({reason}). "
            "Replace it with a whole copy."
        )


class VideoWriter:
    """Writes RGB frames as browsers play them: H.264 in 4:2:0, with even sides and the index in front."""

    def __init__(self, path: Path, rate: Fraction) -> None:
        self._container = av.open(str(path.absolute()), "w", "mp4", options={"movflags": "faststart"})
        # With B-frames, MP4 would state a wrong length for a video of variable rate.
        self._stream = self._container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20", "bf": "0"})
        codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1  # BT.709, or browsers guess
        self._size: tuple[int, int] | None = None
        self._duration = 0  # of the latest frame. MP4 takes all others from the timestamps

    def write(self, picture: np.ndarray, source: Frame) -> None:
        """Add a picture with the timestamp and pixel aspect of `source`."""
        if self._size is None:
            scale = min(1, _LONGEST_SIDE / max(picture.shape))
            height, width = (max(2, round(side * scale) // 2 * 2) for side in picture.shape[:2])
            self._stream.width, self._stream.height = self._size = width, height
            self._stream.codec_context.sample_aspect_ratio = source.aspect
        picture = np.asarray(cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA), np.uint8)
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        frame.pts, frame.time_base = source.time // _TICK, _TICK
        self._duration = source.duration // _TICK
        self._encode(frame)

    def close(self) -> None:
        with self._container:
            if self._size:
                self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._duration
            self._container.mux(packet)


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether a player transposes the frame, and the direction, 1 or -1, in which it then shows rows and columns."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 1, 1
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]  # (x, y) -> (ax + cy, bx + dy)
    if transposed := bool(abs(b) > abs(a)):
        a, d = c, b
    return transposed, -1 if d < 0 else 1, -1 if a < 0 else 1


@contextmanager
def _complaints() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg's errors as (level, source, text). A container's reader logs damage, skips it, and raises nothing."""
    level, skipping = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as logged:
            yield logged
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skipping)
