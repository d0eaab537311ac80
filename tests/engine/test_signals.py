import signal

import pytest

from mmseg_tapadl.engine.signals import STOP_SIGNALS, SignalBlockingLoader


def blocked(batch=None):
    return signal.pthread_sigmask(signal.SIG_BLOCK, [])


@pytest.mark.skipif(not hasattr(signal, "sigwaitinfo"), reason="this system cannot tell who sent a signal")
def test_workers_block_stop_signals_from_their_start_and_their_parent_does_not():
    (in_worker,) = SignalBlockingLoader([0], num_workers=1, collate_fn=blocked)
    assert set(STOP_SIGNALS) <= in_worker
    assert not set(STOP_SIGNALS) & blocked()
