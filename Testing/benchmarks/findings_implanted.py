"""The findings with no model in real heads with implanted lesions, short coverage, thick slices or a turn."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import SimpleBADLib
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.io.grids import Grid, affine, apply
from SimpleBADLib.io.images import to_image
from SimpleBADLib.io.scans import read_scan

from .hosts import BLOOD, ENHANCING, GRID, OEDEMA, Host
from .scoring import in_template
from .timing import table

FLAIR, CONTRAST, RAW, FOUR = "normal-looking/flair", "normal-looking/contrast", "native/patient01", "ms/patient26"
TURNED = ("clinical-ms/tabriz-01", "clinical-ms/tabriz-04", "clinical-ms/isbi-01", FOUR)


@dataclass
class Seen:
    """The findings of some scans of a host, with their numbers on the host's grid."""

    findings: list
    labels: np.ndarray

    @classmethod
    def of(cls, host, scans):
        result = examine(scans)
        labels, grid = in_template(result, result.labels)
        reference = result.record.reference
        to_host = np.linalg.inv(host.transforms[reference]) @ result.record.transforms[reference]
        return cls(result.findings, resampled(labels, np.linalg.inv(to_host @ grid.to_world), GRID, 0))

    def share_of(self, shape):
        return float((self.labels[shape] > 0).mean())

    def finding_at(self, shape):
        numbers = self.labels[shape & (self.labels > 0)]
        return self.findings[np.bincount(numbers).argmax() - 1] if len(numbers) else None


def examine(scans):
    return SimpleBADLib.examine({name: to_image(*scan) for name, scan in scans.items()})


def scans_in(folder):
    scans = {name: read_scan(file, name) for name, file in SimpleBADLib.inspect(folder)[0].images.items()}
    return {name: (scan.values, scan.grid) for name, scan in scans.items()}


def host_in(folder):
    """The host, and where it has findings of its own."""
    scans = scans_in(folder)
    result = examine(scans)
    labels, grid = in_template(result, result.labels)
    return Host(scans, result.record.transforms), resampled(labels, grid.to_index, GRID, 0) > 0


def slices(host, scans, name, low, high):
    """A scan's slices between two heights of the template."""
    values, grid = scans[name]
    ends = apply(grid.to_index @ host.transforms[name], np.array([[0, 50, low], [0, 50, high]]))[:, 2]
    box = (slice(*np.clip(ends.round().astype(int), 0, len(values))), *(slice(0, size) for size in values.shape[1:]))
    return {name: (values[box], grid.cropped(box))}


def thick_slices(values, grid, millimetres=5):
    step = round(millimetres / grid.spacing[2])
    values = values[: len(values) // step * step].reshape(-1, step, *values.shape[1:]).mean(1)
    return values, Grid(values.shape[::-1], grid.to_world @ affine(np.diag([1, 1, step]), (0, 0, (step - 1) / 2)))


def turned(values, grid, degrees=3):
    """Within its slices, which needs no interpolation across thick ones."""
    covered = ndimage.rotate(values != 0, degrees, (1, 2), reshape=False, order=0)
    return ndimage.rotate(values, degrees, (1, 2), reshape=False).clip(values.min()) * covered, grid


def conditions(name, host, own):
    """(condition, location, whether it enhances, shape, what was seen) for each implant."""
    if name != CONTRAST:
        balls, collection = host.cortical_lesions(6, own | host.subdural_collection()), host.subdural_collection()
        seen = Seen.of(host, host.with_lesions((np.any(balls, 0), OEDEMA), (collection, BLOOD)))
        yield from (("10 mm lesions in the cortex", "cortical", False, ball, seen) for ball in balls)
        yield "6 mm subdural collection", "extra-axial", False, collection, seen
        disease = host.symmetric_disease()
        seen = Seen.of(host, host.with_lesions((disease, OEDEMA)))
        yield "40 ml of symmetric white matter disease", "periventricular", False, disease, seen
    if name in (CONTRAST, FOUR):
        mass = host.dural_mass()
        seen = Seen.of(host, host.with_lesions((mass, ENHANCING)))
        yield "20 mm enhancing mass on the dura", "extra-axial", True, mass, seen
    if name == CONTRAST:
        balls = host.balls((host.depth > 6) & (host.grey | host.white), 4, 20, own)
        seen = Seen.of(host, host.with_lesions((np.any(balls, 0), {"T1ce": 1.9})))
        yield from (("4 mm enhancing nodules", None, True, ball, seen) for ball in balls)
    if name in (RAW, FOUR):  # their T1 tells the cortex from white matter
        located = host.located_lesions(4, own)
        seen = Seen.of(host, host.with_lesions((np.any([ball for _, ball in located], 0), OEDEMA)))
        yield from (("8 to 10 mm lesions in each location", where, False, ball, seen) for where, ball in located)
    if name == RAW:
        low, high = host.ball((28, -62, -44), 18), host.ball((-26, -20, 36), 18)
        scans = host.with_lesions((low | high, OEDEMA))
        seen = Seen.of(host, scans | slices(host, scans, "T1", -30, 200))
        yield "18 mm cerebellar lesion below the T1", "infratentorial", False, low, seen
        seen = Seen.of(host, scans | slices(host, scans, "T2", -200, -5) | slices(host, scans, "FLAIR", 10, 200))
        yield from (("18 mm lesions in two slabs that do not overlap", None, False, ball, seen) for ball in (low, high))


def run(data):
    shares, right, enhancing, others = {}, [], [], []
    for name in (FLAIR, CONTRAST, RAW, FOUR):
        host, own = host_in(data / name)
        for condition, location, enhances, shape, seen in conditions(name, host, own):
            shares.setdefault((condition, name), []).append(seen.share_of(shape))
            if finding := seen.finding_at(shape):
                right += [finding.location == location] if location else []
                if finding.enhancing_ml is not None and not own[shape].any():  # the host's own lesions may enhance
                    enhancing.append((enhances, finding.enhancing_ml > 0))
        if name == FLAIR:
            lesion = host.ball((28, -24, 32), 18)
            scan = host.with_lesions((lesion, OEDEMA))["FLAIR"]
            for title, version in (("1 mm", scan), ("5 mm", thick_slices(*scan))):
                seen = Seen.of(host, {"FLAIR": version})
                shares[f"One 3 ml lesion, {title} slices", name] = [seen.share_of(lesion)]
                others.append((f"Other findings beside one 3 ml lesion, {title} slices", len(seen.findings) - 1))
    rows = [
        (*key, f"{np.count_nonzero(own)} of {len(own)}", f"{np.mean(own):.0%}", f"{min(own):.0%}")
        for key, own in sorted(shares.items())
    ]
    table("Implants in real heads", ("condition", "head", "found", "of their volume", "least"), rows)

    others.append(("Location right, of the implants found", f"{sum(right)} of {len(right)}"))
    for enhances, title in ((True, "that enhance"), (False, "that do not enhance")):
        said = [said for truth, said in enhancing if truth == enhances]
        others.append((f"Implants {title} with an enhancing volume", f"{sum(said)} of {len(said)}"))
    for name in TURNED:
        scans = scans_in(data / name)
        versions = scans, {sequence: turned(*scan) for sequence, scan in scans.items()}
        before, after = (sum(finding.volume_ml for finding in examine(version).findings) for version in versions)
        others.append((f"Total volume of {name} after a turn of 3°", f"{after / before - 1:+.1%}"))
    table("Descriptions and stability", ("", "result"), others)
