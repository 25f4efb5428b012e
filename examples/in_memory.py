"""Examines images in memory, measures the findings with SimpleITK, and keeps the result.

python in_memory.py T1 FLAIR OUT [MODEL]
"""

import sys

import SimpleITK as sitk

import SimpleBADLib as sb

t1, flair, out, *model = sys.argv[1:]
scans = {"T1": sitk.ReadImage(t1), "FLAIR": sitk.ReadImage(flair)}
result = sb.examine(scans, model=sb.Model.load(*model) if model else None)

for notice in result.notices:
    print(f"{notice.severity}: {notice.message}")

scores = sitk.LabelStatisticsImageFilter()
scores.Execute(result.maps["fused"], result.labels)
for finding in result.findings:
    mean = scores.GetMean(finding.number)
    print(f"{finding.number}. {finding.side} {finding.region}: {finding.volume_ml:.2f} ml, mean score {mean:.1f}")

result.save(out)
