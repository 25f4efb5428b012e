"""Runs per-study work on an existing Dask cluster. Only paths and small results travel: the disk is shared."""

import io
import pickle
import threading
import uuid
from collections.abc import Generator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from ..core.errors import InputError
from ..core.notices import NOTE, Notice
from ..core.progress import Listener, ignore
from ..core.version import VERSION
from .devices import on_device
from .job import Job, attempt
from .locks import sole_writer_of

_CONNECTION_SECONDS = 10
_unpacking = threading.Lock()


def on_cluster(
    address: str, device_name: str, job: Job, studies: Mapping[str, Any], shared: Path, listener: Listener
) -> Generator[Any, None, None]:
    """The scheduler repeats the studies of a worker that dies."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError(f'--scheduler needs Dask ({error}). Install it with: pip install "simplebad[dask]"') from error
    try:
        client = Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"The Dask scheduler at {address} does not answer ({error}).") from error

    with client, sole_writer_of(shared / uuid.uuid4().hex) as token:
        if not client.nthreads():
            listener(Notice("no_worker", NOTE, "The cluster has no worker yet. Waiting for one."))
        order = _Order(VERSION, token.absolute(), device_name, _packed(job))
        futures = [
            client.submit(_run, order, _packed(study), key=f"simplebad-{uuid.uuid4().hex}")
            for study in studies.values()
        ]
        for study_id, future in zip(studies, futures, strict=True):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = InputError(f"Each worker that took {study_id} died. It may need more memory than they have.")
            except CancelledError as error:
                raise InputError(f"The Dask scheduler at {address} was lost. The same command resumes.") from error
            except (ImportError, RuntimeError) as error:
                if not (isinstance(error, ImportError) or "deserialization" in str(error)):
                    raise
                raise InputError(f"The cluster at {address} needs SimpleBAD {VERSION} on every machine.") from error
            future.release()
            yield outcome


@dataclass(frozen=True)
class _Order:
    version: str
    token: Path  # a file of this run alone, by which a worker knows that it sees the same disk
    device_name: str
    job: bytes  # packed, so that the scheduler does not open the model


def _run(order: _Order, study: bytes) -> Any:
    if order.version != VERSION:
        raise InputError(f"A worker has SimpleBAD {VERSION}, and this machine has {order.version}. Install the same.")
    if not order.token.exists():
        raise InputError(f"A worker cannot see {order.token.parent}. It must be on a disk that the cluster shares.")
    torch.set_num_threads(1)  # Dask runs a study on each of a worker's threads

    def run(device: torch.device) -> Any:
        with _unpacking:
            job = _job_of(order.token, order.job, device)
        return attempt(job.read, job.finish, _Unpacker(study, device).load())

    return on_device(order.device_name, run, ignore)


@lru_cache(maxsize=2)
def _job_of(run: Path, packed: bytes, device: torch.device) -> Job:
    """Unpacking opens the model, which a worker therefore does once in a run."""
    return _Unpacker(packed, device).load()


def _packed(value: object) -> bytes:
    stream = io.BytesIO()
    _Packer(stream).dump(value)
    return stream.getvalue()


class _Packer(pickle.Pickler):
    """A worker has its own working folder and its own device."""

    def persistent_id(self, value: object) -> str | None:
        if isinstance(value, Path):
            return str(value.absolute())
        return "device" if isinstance(value, torch.device) else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, device: torch.device) -> None:
        super().__init__(io.BytesIO(packed))
        self._device = device

    def persistent_load(self, name: str) -> Path | torch.device:
        return self._device if name == "device" else Path(name)
