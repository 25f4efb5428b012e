"""Small tools for the nodes that SimpleBAD adds to the scene."""

from typing import Any

import slicer

# Slicer's classes exist only at run time, so these names are for the reader.
type Node = Any
type Volume = Any

VOLUME_CLASS = "vtkMRMLScalarVolumeNode"
_ROLE = "SimpleBAD.Role"


def role_of(node: Node | None) -> str | None:
    """What a node is to SimpleBAD, or None for one of the user's."""
    return node.GetAttribute(_ROLE) if node else None


def add(node: Node, role: str, name: str) -> Node:
    """Adds a finished node to the scene as one of SimpleBAD's."""
    node.SetAttribute(_ROLE, role)
    node.SetName(name)
    return slicer.mrmlScene.AddNode(node)


def release(node: Node) -> None:
    """Makes it one of the user's."""
    node.RemoveAttribute(_ROLE)


def with_role(class_name: str, role: str) -> list[Node]:
    return [node for node in slicer.util.getNodesByClass(class_name) if role_of(node) == role]


def is_scan(node: Node | None) -> bool:
    """Label maps, vector and tensor volumes are subclasses, and no scans."""
    return bool(node and node.GetClassName() == VOLUME_CLASS and not role_of(node) and not node.GetHideFromEditors())


def scans() -> list[Volume]:
    """The user's volumes, in the order of loading."""
    return [node for node in slicer.util.getNodesByClass(VOLUME_CLASS) if is_scan(node) and node.GetImageData()]


def hierarchy() -> Node:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


def put_in_folder(folder: int, node: Node) -> None:
    hierarchy().CreateItem(folder, node)  # or moves the item that it has


def put_beside(neighbour: Node, node: Node) -> None:
    put_in_folder(hierarchy().GetItemParent(hierarchy().GetItemByDataNode(neighbour)), node)


def colour_table(name: str, colours: list[tuple[float, float, float, float]]) -> Node:
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetHideFromEditors(False)  # or the Save dialog would leave it out
    table.SetNumberOfColors(len(colours))
    table.GetLookupTable().SetTableRange(0, len(colours) - 1)
    for index, colour in enumerate(colours):
        table.SetColor(index, str(index), *colour)
    return add(table, "colours", name)


def as_key(kind: str, name: str) -> str:
    """A scene file separates reference roles and parameters with spaces."""
    return f"{kind}.{name}".replace(" ", "+")


def id_of(node: Node | None) -> str | None:
    return node.GetID() if node else None


def remove(node: Node | None) -> None:
    """Slicer removes the display and storage nodes with it."""
    if node and slicer.mrmlScene.IsNodePresent(node):
        slicer.mrmlScene.RemoveNode(node)
