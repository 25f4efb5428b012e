"""Slicer's `qt` module: PySide6 behind a proxy that enforces PythonQt's rules."""

import enum
import inspect
import types

from PySide6 import QtCore, QtGui, QtWidgets


class EnumValue(int):
    """An int, as in PythonQt, that remembers the member which PySide6 wants back."""

    def __new__(cls, member):
        number = super().__new__(cls, member.value)
        number._member = member
        return number

    def __or__(self, other):
        return EnumValue(self._member | other._member)


def wrap(value):
    if isinstance(value, enum.Enum):
        return EnumValue(value)
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, QtCore.SignalInstance):
        return Signal(value)
    if any(base.__module__.startswith("PySide6") for base in type(value).__mro__):
        return Instance(value)
    return value


def unwrap(value):
    if isinstance(value, EnumValue):
        return value._member
    if isinstance(value, list | tuple):
        return list(map(unwrap, value))
    return value._target if isinstance(value, Instance | Class) else value


def _call(function, arguments, keywords):
    if keywords:
        raise ValueError("PythonQt takes no keyword arguments")
    return wrap(function(*map(unwrap, arguments)))


def _method(function):
    return lambda *arguments, **keywords: _call(function, arguments, keywords)


class Signal:
    def __init__(self, signal):
        self._signal = signal

    def connect(self, slot):
        limit = None  # only plain functions and methods are spared the surplus arguments
        if inspect.isfunction(slot) or inspect.ismethod(slot):
            parameters = inspect.signature(slot).parameters.values()
            if all(parameter.kind != parameter.VAR_POSITIONAL for parameter in parameters):
                limit = len(parameters)
        return self._signal.connect(lambda *arguments: slot(*map(wrap, arguments[:limit])))


class Instance:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_connections", {})

    def _is_qt_property(self, name):
        return isinstance(self._target, QtCore.QObject) and self._target.metaObject().indexOfProperty(name) >= 0

    def _is_stand_in_property(self, name):
        return isinstance(getattr(type(self._target), name, None), property)

    def __getattr__(self, name):
        target, capitalised = self._target, name[0].upper() + name[1:]
        if self._is_qt_property(name):
            return wrap((getattr(target, name, None) or getattr(target, "is" + capitalised))())
        value = getattr(target, name)
        return _method(value) if inspect.isroutine(value) else wrap(value)

    def __setattr__(self, name, value):
        if self._is_stand_in_property(name):
            setattr(self._target, name, unwrap(value))
        elif self._is_qt_property(name):
            getattr(self._target, "set" + name[0].upper() + name[1:])(unwrap(value))
        else:
            raise AttributeError(f"{name!r} is no property of {type(self._target).__name__}")

    def connect(self, signature, slot):
        """PythonQt returns False for a misspelt signal. Raising here keeps that from passing a test."""
        name = signature.split("(")[0]
        declared = getattr(self._target, "SIGNATURES", ())
        if signature not in declared and self._target.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self._target).__name__} has no signal {signature}")
        signal = getattr(self._target, name)
        self._connections[signature, slot] = Signal(signal[bool] if signature == "clicked(bool)" else signal).connect(
            slot
        )
        return True

    def disconnect(self, signature, slot):
        """Until then the slot's object lives, as in PythonQt, even if nothing else refers to it."""
        return QtCore.QObject.disconnect(self._connections.pop((signature, slot)))

    def __eq__(self, other):
        return self._target == unwrap(other)

    def __hash__(self):
        return hash(self._target)


class Class:
    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments, **keywords):
        return _call(self._target, arguments, keywords)

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return _method(value) if callable(value) else wrap(value)


class _Settings(QtCore.QSettings):
    def value(self, key, default=None):
        """What a later start of the application would read back: booleans and numbers as text."""
        value = super().value(key, default)
        if isinstance(value, list) and len(value) == 1:
            return value[0]
        return str(value).lower() if self.contains(key) and isinstance(value, int | float) else value


class _FileDialog(QtWidgets.QFileDialog):
    """PythonQt returns the name alone, without the chosen filter."""

    getOpenFileName = staticmethod(lambda *arguments: QtWidgets.QFileDialog.getOpenFileName(*arguments)[0])
    getSaveFileName = staticmethod(lambda *arguments: QtWidgets.QFileDialog.getSaveFileName(*arguments)[0])


def _find(name):
    if replaced := {"QSettings": _Settings, "QFileDialog": _FileDialog}.get(name):
        return Class(replaced)
    for module in (QtCore, QtGui, QtWidgets):
        if name.startswith("Q") and hasattr(module, name):
            return Class(getattr(module, name))
    raise AttributeError(name)


qt = types.ModuleType("qt")
qt.__getattr__ = _find
