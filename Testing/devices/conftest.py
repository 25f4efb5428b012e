from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from SimpleBADLib.runtime import devices
from Testing.devices.simulated_gpu import SimulatedGpu


@pytest.fixture(scope="session")
def on_gpu():
    """Gives a verb's options for the real GPU, or else a simulated one, and fails unless the work stayed on it."""

    @contextmanager
    def options():
        events = []
        if torch.cuda.is_available():
            yield {"device": "cuda", "progress": events.append}
        else:
            with SimulatedGpu().plugged_in() as gpu, mock.patch.object(devices, "choose_device", torch.device):
                yield {"device": "cuda", "progress": events.append}
            assert not gpu.faults, "\n".join(sorted(gpu.faults))
            assert gpu.peak > 0
        assert not [event for event in events if "The GPU failed" in getattr(event, "message", "")]

    return options
