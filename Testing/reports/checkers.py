"""Reads and checks exported files with programs that are not ours."""

import shutil
import subprocess

import pytest


def _run(program, package, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program}, of the package {package}, is not installed")
    run = subprocess.run([program, *arguments], capture_output=True)
    return (run.stdout + run.stderr).decode(errors="replace")


def text_in_pdf(file):
    return " ".join(_run("pdftotext", "poppler-utils", "-raw", "-enc", "UTF-8", file, "-").split())


def dicom_errors(file, kind):
    lines = _run("dciodvfy", "dicom3tools", file).splitlines()
    assert kind in lines
    return [line for line in lines if line.startswith("Error")]
