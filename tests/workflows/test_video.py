"""Reading whole, damaged and turned videos, and writing ones that a browser plays."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from mmseg_tapadl.datasets.video import Video, VideoWriter
from mmseg_tapadl.errors import InputError
from tests import layouts

PHOTO = layouts.scene("0", (96, 160))[0]
KINDS = {
    "a.mp4": ("libx264", dict(movflags="faststart")),
    "a.mov": ("libx265", dict(movflags="faststart")),
    "a.mkv": ("libx264", {}),
    "a.webm": ("libvpx", {}),
    "a.avi": ("mpeg4", {}),
    "a.mpg": ("mpeg2video", {}),
}


def film(path, times=range(20), sound=False, turn=None, codec=None, aspect=None, rate=25):
    usual, options = KINDS[path.name]
    codec = codec or usual
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate, {"x265-params": "log-level=none"}, width=160, height=96)
        audio = sound and container.add_stream("libopus" if codec == "libvpx" else "mp2", 48000)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        rng = np.random.default_rng(0)
        for time in times:
            frame = av.VideoFrame.from_ndarray(PHOTO // 2 + rng.integers(0, 60, PHOTO.shape, np.uint8), "rgb24")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 96000), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux(audio.encode(silence) + audio.encode(None))
    return path


def overlay_of(video, picture=PHOTO):
    with closing(VideoWriter(path := video.path.with_name("overlay.mp4"), video.rate)) as writer:
        for frame in video.frames():
            writer.write(picture, frame)
    return path


@pytest.mark.parametrize(("name", "codec"), [*((name, None) for name in KINDS), ("a.avi", "libx264")])
def test_a_written_video_has_its_sources_timestamps(tmp_path, name, codec):
    ticks = range(12) if name in ("a.avi", "a.mpg") else [0, 1, 2, 7, 8, 20, 50]
    written = overlay_of(Video(film(tmp_path / name, ticks, codec=codec)))
    with av.open(written) as container:
        assert [frame.time for frame in container.decode()] == pytest.approx([tick / 25 for tick in ticks])
        assert container.duration / 1e6 == pytest.approx((ticks[-1] + 1) / 25, abs=0.05)


def test_time_goes_on_where_two_files_were_joined(tmp_path):
    part = film(path := tmp_path / "a.mpg", range(5)).read_bytes()
    path.write_bytes(2 * part)
    assert [frame.time for frame in Video(path).frames()] == [Fraction(tick, 25) for tick in range(10)]


@pytest.mark.parametrize(("turn", "shown"), [(None, Fraction(4, 3)), ((90, False), Fraction(3, 4))])
def test_a_written_video_has_its_sources_pixel_aspect(tmp_path, turn, shown):
    with av.open(overlay_of(Video(film(tmp_path / "a.mp4", [0, 1], turn=turn, aspect=Fraction(4, 3))))) as container:
        assert container.streams.video[0].sample_aspect_ratio == shown


@pytest.mark.parametrize("name", KINDS)
def test_a_whole_video_with_gaps_and_a_longer_sound_is_read_in_silence(tmp_path, capfd, name):
    path = film(tmp_path / name, [0, 1, 2, 7, 8, 20], sound=True)
    assert np.shape(list(Video(path))) == (6, 96, 160, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_or_zeroed_video_is_refused(tmp_path, name):
    whole = film(path := tmp_path / name).read_bytes()
    with av.open(path) as container:
        between_frames = sorted(packet.pos for packet in container.demux() if packet.pos)[-3]
    half, part = len(whole) // 2, len(whole) // 5
    damaged = [whole[: half + 100], whole[:half] + bytes(part) + whole[half + part :]]
    for content in damaged + [whole[:between_frames]] * (name != "a.mpg"):  # that format does not state its length
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name} .* damaged or cut short"):
            list(Video(path))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_frames_are_turned_and_mirrored_as_players_show_them(tmp_path, quarters, mirrored):
    (plain,) = Video(film(tmp_path / "a.mp4", [0]))
    (shown,) = Video(film(tmp_path / "a.mp4", [0], turn=(90 * quarters, mirrored)))
    assert np.array_equal(shown, np.rot90(plain, quarters)[:, :: -1 if mirrored else 1])


def test_a_written_video_is_what_browsers_play_and_keeps_its_colours(tmp_path):
    source = Video(film(tmp_path / "a.mp4", range(3), rate=Fraction(30000, 1001)))
    path = overlay_of(source, np.full((49, 65, 3), (220, 20, 60), np.uint8))
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 64, 48)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    video = Video(path)
    assert (video.count, video.rate) == (3, Fraction(30000, 1001))
    assert np.abs(np.array(list(video), int) - (220, 20, 60)).max() <= 3
