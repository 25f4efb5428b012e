"""A fused examination as named tensors, for the cache."""

from collections.abc import Mapping

import torch

from ...alignment.skull import skull_grid
from ..evidence import Evidence
from .deviations import Deviations
from .examination import Examination, on_box
from .spots import Spots
from .volumes import VOXEL_MM

_EVIDENCE = "evidence"  # followed by its kind and the rows of its sequences
_SEPARATOR = "/"


def examination_tensors(study: Examination) -> dict[str, torch.Tensor]:
    own, examined = study.deviations, study.deviations.examined
    tensors = vars(own) | {"z": own.z[:, :, examined].half(), "in_template": own.in_template.int()}
    for evidence in study.specific:
        rows = (str(study.sequences.index(name)) for name in evidence.sequences)
        tensors[_SEPARATOR.join([_EVIDENCE, evidence.kind, *rows])] = on_box(evidence, int(VOXEL_MM))[examined].half()
    return tensors | {f"spot_{name}": tensor for name, tensor in vars(study.spots).items()}


def examination_from(tensors: Mapping[str, torch.Tensor], sequences: list[str], device: torch.device) -> Examination:
    covered, ordinary, in_template, *spots = (
        tensors[name].to(device)
        for name in ("covered", "ordinary", "in_template", "spot_row", "spot_centre", "spot_contrast")
    )
    inside = covered.any(0).flatten().nonzero()[:, 0]

    def volumes(name: str) -> torch.Tensor:
        stored = tensors[name].to(device).float()
        flat = stored.new_zeros(*stored.shape[:-1], ordinary.numel()).index_copy_(stored.dim() - 1, inside, stored)
        return flat.unflatten(-1, ordinary.shape)

    specific = []
    for name in (name for name in tensors if name.startswith(_EVIDENCE)):
        _, kind, *rows = name.split(_SEPARATOR)
        needed = tuple(sequences[int(row)] for row in rows)
        specific.append(Evidence(kind, needed, volumes(name), skull_grid(int(VOXEL_MM))))
    deviations = Deviations(volumes("z"), covered, ordinary, in_template.long())
    return Examination(sequences, deviations, Spots(*spots), specific)
