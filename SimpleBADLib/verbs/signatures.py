"""Shows a verb's options in its signature and its docstring, from the one place where they are declared."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ..core.options import Options

_EXAMPLES = "\nExamples\n"


def takes[Verb: Callable[..., Any]](options: type[Options]) -> Callable[[Verb], Verb]:
    def documented(verb: Verb) -> Verb:
        signature, keyword = inspect.signature(verb), inspect.Parameter.KEYWORD_ONLY
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        described = ""
        for option in fields(options):
            if option.name not in signature.parameters:
                parameters.append(inspect.Parameter(option.name, keyword, default=option.default))
            choices = ", ".join(map(repr, option.metadata["parsing"].get("choices", ())))
            described += (
                f"{option.name}{f' : {{{choices}}}' if choices else ''}\n    {option.metadata['parsing']['help']}\n"
            )
        described += "progress : callable\n    gets each progress event, notice and failure\n"
        verb.__doc__ = inspect.cleandoc(verb.__doc__ or "").replace(_EXAMPLES, described + _EXAMPLES)
        vars(verb)["__signature__"] = signature.replace(parameters=parameters)
        return verb

    return documented
