"""A fused examination as named tensors, for the cache."""

from collections.abc import Mapping

import torch

from .deviations import Deviations
from .examination import Examination
from .spots import Spots


def examination_tensors(study: Examination) -> dict[str, torch.Tensor]:
    own = study.deviations
    tensors = vars(own) | {"z": own.z[:, :, own.examined].half(), "in_template": own.in_template.int()}
    return tensors | {f"spot_{name}": tensor for name, tensor in vars(study.spots).items()}


def examination_from(tensors: Mapping[str, torch.Tensor], sequences: list[str], device: torch.device) -> Examination:
    rows, examined, ordinary, in_template, *spots = (
        tensors[name].to(device)
        for name in ("z", "examined", "ordinary", "in_template", "spot_row", "spot_centre", "spot_contrast")
    )
    z = torch.zeros(*rows.shape[:2], examined.numel(), device=device)
    z.index_copy_(2, examined.flatten().nonzero()[:, 0], rows.float())
    deviations = Deviations(z.unflatten(2, examined.shape), examined, ordinary, in_template.long())
    return Examination(sequences, deviations, Spots(*spots))
