"""The classes that Slicer looks for. The work is done in SimpleBADLib."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# An installed extension has the library beside this file. A checkout has it one folder up.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "SimpleBADLib").is_dir():
    sys.path.insert(0, str(_CHECKOUT))

from SimpleBADLib.core.resources import RESOURCES  # noqa: E402
from SimpleBADLib.gui.logic import Logic  # noqa: E402
from SimpleBADLib.gui.panel import Panel  # noqa: E402
from SimpleBADLib.gui.scene.watch import scene_watch  # noqa: E402
from SimpleBADLib.gui.self_test import run_self_test  # noqa: E402

_ICON = str(RESOURCES / "Icons" / "SimpleBAD.png")


class SimpleBAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "SimpleBAD"
        parent.categories = ["Neuroimaging"]
        parent.contributors = ["The SimpleBAD contributors"]
        parent.icon = qt.QIcon(_ICON)
        parent.helpText = (
            "<p>Shows where a head MRI departs from normal, as maps and ranked findings. "
            "For research, not for diagnosis: a quiet map does not rule out disease.</p>"
            "<p>Click <b>Try the demo</b>, or load a patient and click <b>Compute maps</b>. "
            "A model of your site's normal studies, trained in the <b>Model</b> tab, adds the other maps.</p>"
        )
        parent.acknowledgementText = (
            "The methods are those of Saase, Wenz, Ganslandt, Groden and Maros (2020), “Simple statistical methods "
            "for unsupervised brain anomaly detection on MRI are competitive to deep learning methods”. "
            "The template is ICBM152 2009c (Fonov et al. 2009, 2011), McConnell Brain Imaging Centre, "
            "Montreal Neurological Institute, McGill University. "
            "Region names are derived from FreeSurfer's Desikan-Killiany atlas, under the FreeSurfer Software License."
        )
        slicer.app.connect("startupCompleted()", _onStartupCompleted)


def _onStartupCompleted() -> None:
    scene_watch()
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="SimpleBAD",
        sampleName="Synthetic tumour",
        uris=[],
        fileNames=[],
        nodeNames=[],
        customDownloader=_openDemo,
        thumbnailFileName=_ICON,
    )


def _openDemo(source: object) -> None:
    slicer.util.selectModule("SimpleBAD")
    slicer.util.getModuleWidget("SimpleBAD").panel.try_demo()


class SimpleBADWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.logic = SimpleBADLogic()
        self.panel = Panel(self.logic, self.layout)

    def enter(self) -> None:
        qt.QTimer.singleShot(0, self.panel.review.refresh)  # once the panel is visible

    def cleanup(self) -> None:
        self.panel.cleanup()


class SimpleBADLogic(ScriptedLoadableModuleLogic, Logic):
    """Trains and detects with no widget. See docs/slicer-scripting.md."""


class SimpleBADTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_theOverlayLiesOnTheDemosTumour()

    def test_theOverlayLiesOnTheDemosTumour(self) -> None:
        run_self_test(SimpleBADLogic(), self, self.delayDisplay)
