"""Filters an XMP packet by the allow-list in xmp_names.py, and writes a new one."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml import ElementTree

from streetveil.media.credits import is_credit_text
from streetveil.media.xmp_names import CREDIT_PROPERTIES, NAMESPACES, RESOURCE_PROPERTIES


class XmpArray(NamedTuple):
    container: str
    """Seq, Bag or Alt."""
    items: tuple[tuple[str, str], ...]
    """The xml:lang, which may be empty, and the text of each item."""


type Properties = dict[str, str | XmpArray]
"""Values by prefixed name, such as `GPano:ProjectionType`."""

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_CONTAINERS = {f"{{{_RDF}}}{name}": name for name in ("Seq", "Bag", "Alt")}
_MAX_TEXT_LENGTH = 80
_MAX_ARRAY_ITEMS = 32
_NUMBER_LIST = re.compile(r"[-+\d.,;/eE ]{1,512}")
_LANGUAGE_TAG = re.compile(r"[A-Za-z0-9-]{0,16}")
_ROOT_END = re.compile(rb"</(?:x:x[ma]pmeta|rdf:RDF)\s*>")
_NAMESPACE_DECLARATION = re.compile(rb"""xmlns:([\w.-]{1,40})=["']([^"']{1,200})""")


def _normalise_uri(uri: str) -> str:
    """Cameras differ in the scheme, the case and the final slash of a namespace."""
    return uri.lower().partition("://")[2].rstrip("/#")


_ALLOWED_NAMES = {
    (_normalise_uri(uri), name.lower()): f"{prefix}:{name}"
    for prefix, (uris, names) in NAMESPACES.items()
    for uri in uris
    for name in names.split()
}


def filter_xmp(packet: bytes | memoryview) -> tuple[Properties, list[str]]:
    """Returns the allowed properties of `packet`, and the names of all others."""
    packet = bytes(packet)
    # Cameras pad the packet with bytes that are not XML.
    end = max((match.end() for match in _ROOT_END.finditer(packet)), default=len(packet))
    try:
        root = ElementTree.fromstring(packet[:end].lstrip(), forbid_dtd=True)
    except ParseError, ValueError, LookupError:
        return {}, ["unreadable XMP"]
    prefixes = {uri.decode("latin-1"): prefix.decode() for prefix, uri in _NAMESPACE_DECLARATION.findall(packet)}
    properties, dropped = {}, []
    for qualified_name, value in _read_properties(root):
        uri, _, local_name = qualified_name.lstrip("{").rpartition("}")
        if value == "" or uri in (_RDF, ""):
            continue
        name = _ALLOWED_NAMES.get((_normalise_uri(uri), local_name.lower()))
        if name and value and _is_allowed_value(name, value):
            properties[name] = value
        else:
            dropped.append(f"XMP {prefixes.get(uri, '')}:{local_name}")
    return properties, dropped


def to_bytes(properties: Properties) -> bytes:
    """An XMP packet, or nothing if there are no properties."""
    if not properties:
        return b""
    root = Element("x:xmpmeta", {"xmlns:x": "adobe:ns:meta/"})
    prefixes = sorted({name.partition(":")[0] for name in properties})
    description = SubElement(
        SubElement(root, "rdf:RDF", {"xmlns:rdf": _RDF}),
        "rdf:Description",
        {"rdf:about": "", **{f"xmlns:{prefix}": NAMESPACES[prefix][0][0] for prefix in prefixes}},
    )
    # Elements, not attributes: some panorama viewers look for nothing else.
    for name, value in properties.items():
        element = SubElement(description, name)
        if isinstance(value, XmpArray):
            container = SubElement(element, f"rdf:{value.container}")
            for language, text in value.items:
                SubElement(container, "rdf:li", {"xml:lang": language} if language else {}).text = text
        elif name in RESOURCE_PROPERTIES:
            element.set("rdf:resource", value)
        else:
            element.text = value
    body = tostring(root, encoding="unicode")
    return f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{body}<?xpacket end="w"?>'.encode()


def _read_properties(root: Element) -> Iterator[tuple[str, str | XmpArray | None]]:
    """Yields the top-level properties. A structure gives None: it may describe another picture, or a person."""
    for graph in root.iter(f"{{{_RDF}}}RDF"):
        for description in graph:
            yield from ((name, text.strip()) for name, text in description.attrib.items())
            yield from ((element.tag, _read_value(element)) for element in description)


def _read_value(element: Element) -> str | XmpArray | None:
    if _is_simple(element):
        return element.get(f"{{{_RDF}}}resource", element.text or "").strip()
    if len(element) == 1 and element[0].tag in _CONTAINERS and all(map(_is_simple, element[0])):
        items = tuple((item.get(_XML_LANG, ""), (item.text or "").strip()) for item in element[0])
        return XmpArray(_CONTAINERS[element[0].tag], items)
    return None


def _is_simple(element: Element) -> bool:
    return len(element) == 0 and all(name == _XML_LANG or name.startswith(f"{{{_RDF}}}") for name in element.attrib)


def _is_allowed_value(name: str, value: str | XmpArray) -> bool:
    items = value.items if isinstance(value, XmpArray) else (("", value),)
    if len(items) > _MAX_ARRAY_ITEMS or not all(_LANGUAGE_TAG.fullmatch(language) for language, _ in items):
        return False
    text = " ".join(text for _, text in items)
    if name in CREDIT_PROPERTIES:
        return is_credit_text(text.encode())
    return len(text) <= _MAX_TEXT_LENGTH or bool(_NUMBER_LIST.fullmatch(text))
