"""The registry of methods. It loads none of them, so that the command line and the panel start without torch."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from . import estimates
from .options import as_names, require_choice


@dataclass(frozen=True)
class MethodKind:
    title: str
    implementation: type | str  # a subclass of `Method`, or where it is within SimpleBADLib.methods
    cost: Callable[[estimates.TrainingSize], estimates.TrainingCost] = estimates.no_cost
    display_rank: int = 100  # the lowest is shown first
    is_default: bool = True  # the others are trained on request, and can be added to a model later
    needs_model: bool = True
    gives_findings: bool = False
    revision: int = 1  # raised when its scores change so much that a stored calibration no longer applies


METHOD_KINDS = {
    "bm": MethodKind("Baseline (BM)", "baseline:Baseline", display_rank=3),
    "cm": MethodKind("Covariance (CM)", "covariance:Covariance", estimates.covariance_cost, display_rank=2),
    "pm": MethodKind("Projection (PM)", "projection:Projection", estimates.projection_cost),
    "ae": MethodKind(
        "Autoencoder (AE)", "autoencoder.method:Autoencoder", estimates.autoencoder_cost, is_default=False
    ),
    "fused": MethodKind(
        "Fused",
        "fused.method:Fused",
        estimates.fused_cost,
        display_rank=1,
        needs_model=False,
        gives_findings=True,
        revision=2,
    ),
}


def register_method(method: Any, title: str) -> None:
    """Makes a method of your own known to every verb of this process. It is trained when `methods` names it.

    Parameters
    ----------
    method : a subclass of `Method`
        Its `name` names its maps.
    title : str
        For reports.

    Examples
    --------
    >>> sb.register_method(Brightness, "Brightness above the cohort's mean")
    >>> sb.train("normals", "site-model", methods=["bm", Brightness.name])
    """
    METHOD_KINDS[method.name] = MethodKind(title, method, is_default=False)


def method_class(name: str) -> Any:
    found = METHOD_KINDS[name].implementation
    return pkgutil.resolve_name(f"SimpleBADLib.methods.{found}") if isinstance(found, str) else found


def default_methods() -> list[str]:
    return [name for name, kind in METHOD_KINDS.items() if kind.is_default]


def chosen_methods(names: str | Iterable[str]) -> list[str]:
    """The named methods, checked and in the registry's order."""
    wanted = [name.lower() for name in as_names(names)]
    for name in wanted or [""]:
        require_choice("method", name, METHOD_KINDS)
    return [name for name in METHOD_KINDS if name in wanted]


def finding_method(among: Iterable[str]) -> str | None:
    """The one whose map the findings come from."""
    return next((name for name in among if name in METHOD_KINDS and METHOD_KINDS[name].gives_findings), None)


def training_cost(size: estimates.TrainingSize, methods: Iterable[str]) -> estimates.TrainingCost:
    return sum((METHOD_KINDS[name].cost(size) for name in methods), estimates.alignment_cost(size))
