"""A method of your own: how much brighter a voxel is than the cohort's mean. Import this file to register it."""

import SimpleBADLib as sb
from SimpleBADLib.core.model_card import sequence_set_key
from SimpleBADLib.methods.calibration import distribution_of, summarise


class Brightness(sb.Method):
    name = "brightness"

    def __init__(self, mean):
        self.mean = mean  # (sequences, voxels)

    @classmethod
    def fit(cls, training):
        return cls(training.cohort.read(slice(None), slice(None)).nanmean(0))

    def calibrate(self, training):
        """Each training study is scored against the mean of the others."""
        studies = training.cohort.probes  # (studies, sequences, a sample of the voxels)
        others = (studies.nansum(0) - studies) / (studies.isfinite().sum(0) - 1)
        summaries = [summarise(excess.clamp(min=0).sum(0)) for excess in studies - others]
        distribution = distribution_of([summary for summary in summaries if summary is not None])
        return {sequence_set_key(training.files.card.sequences): distribution}

    def save(self, files):
        files.save(self.name, {"mean": self.mean})

    @classmethod
    def load(cls, files):
        tensors, _ = files.load(cls.name)
        return cls(tensors["mean"])

    def score(self, study):
        return sb.ScoreMap((study.values - self.mean[study.channels]).clamp(min=0).sum(0))


sb.register_method(Brightness, "Brightness above the cohort's mean")
