"""The maps of change since a prior exam, in the space of a result's other maps."""

import numpy as np
import torch

from ..alignment.resampling import resample_volumes
from ..core.change import NEW, RESOLVED
from ..core.study_record import CHANGE_FILE, CHANGED_FILE, RESOLVED_FILE
from ..findings.change.follow_up import FollowUp
from ..findings.change.lattice import lattice_of
from ..findings.outlines import label_image
from .folders import Images
from .spaces import MapSpace

_STEPS_PER_UNIT = 64  # finer ones mean nothing, and slow the compression


def change_images(follow_up: FollowUp, labels: np.ndarray, space: MapSpace, device: torch.device) -> Images:
    """`labels` holds the present findings under their numbers."""
    findings = follow_up.findings
    resolved = findings.outlines_of([finding for finding in findings.described if finding.change == RESOLVED])
    gone = label_image(resolved, space.in_reference)
    volumes = torch.from_numpy(np.stack([follow_up.change, follow_up.changed])).to(device)
    to_template = np.eye(4) if space.from_template is None else np.linalg.inv(space.from_template)
    change, share = resample_volumes(volumes, lattice_of(volumes), space.grid, to_template).nan_to_num_()
    change = change.mul_(_STEPS_PER_UNIT).round_().div_(_STEPS_PER_UNIT).add_(0.0)
    new = (labels > 0) & (labels <= sum(finding.change == NEW for finding in findings.described))  # they come first
    changed = (share > 0.5).cpu().numpy() | new | (gone > 0)
    maps = {CHANGE_FILE: change.cpu().numpy(), CHANGED_FILE: changed.view(np.uint8), RESOLVED_FILE: gone}
    return follow_up.images | {file: (values, space.grid) for file, values in maps.items()}
