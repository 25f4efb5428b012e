"""Writes the archives for "Install from file" in Slicer's Extensions Manager. Needs only the standard library."""

import argparse
import json
import re
import runpy
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAME = "SimpleBAD"


def module_files() -> dict[str, Path]:
    """Each source file, by its place in Slicer's folder of scripted modules."""
    found = [path for folder in ("SimpleBADLib", "Resources") for path in sorted((ROOT / folder).rglob("*"))]
    files = {path.relative_to(ROOT).as_posix(): path for path in found if path.is_file()}
    files = {name: path for name, path in files.items() if not re.search(r"/__pycache__/|/\.", name)}
    return {f"{NAME}.py": ROOT / NAME / f"{NAME}.py", "LICENSE": ROOT / "LICENSE", **files}


def description() -> str:
    """The .s4ext file, from the same two sources that Slicer's own build reads."""
    entry = json.loads((ROOT / f"{NAME}.json").read_text())
    cmake = (ROOT / "CMakeLists.txt").read_text()
    fields = {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": entry["scm_revision"]}
    fields |= {key.lower(): value for key, value in re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', cmake)}
    fields |= {"build_subdirectory": entry["build_subdirectory"], "status": "", "enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def write_archives(out: Path, slicer_version: str, macos_revision: str | None = None) -> list[Path]:
    version = runpy.run_path(str(ROOT / "SimpleBADLib" / "core" / "version.py"))["VERSION"]
    platforms = {"linux": ("", "gztar"), "win": ("", "zip")}
    if macos_revision:
        platforms["macosx"] = (f"Slicer.app/Contents/Extensions-{macos_revision}/{NAME}", "gztar")
    archives = []
    for platform, (inner, kind) in platforms.items():
        top = f"{NAME}-{version}-Slicer-{slicer_version}-{platform}".replace(".", "_")
        with tempfile.TemporaryDirectory() as staging:
            _stage(Path(staging, top, inner), f"Slicer-{slicer_version}")
            archives.append(Path(shutil.make_archive(str(out.absolute() / top), kind, staging, top)))
    return archives


def _stage(folder: Path, slicer: str) -> None:
    for name, source in module_files().items():
        target = folder / "lib" / slicer / "qt-scripted-modules" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    (folder / "share" / slicer).mkdir(parents=True)
    (folder / "share" / slicer / f"{NAME}.s4ext").write_text(description(), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--slicer", default="5.12", help="Slicer's major and minor version")
    parser.add_argument("--macos-revision", help="also write the macOS archive, for this revision (Help > About)")
    options = parser.parse_args()
    print(*write_archives(options.out, options.slicer, options.macos_revision), sep="\n")
