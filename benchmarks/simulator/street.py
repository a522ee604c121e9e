"""Who is where, and when. The street runs north, with x to the east and z up."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.simulator import textures
from benchmarks.simulator.textures import Texture

type Vector = NDArray[np.float64]

HALF_WIDTH_M, FACADE_HEIGHT_M = 11.0, 9.0
_METRES_A_PERSON, _METRES_A_PARKING_PLACE, _METRES_A_MOVING_CAR = 1.05, 6.5, 45
_BEYOND_THE_RUN_M = 90
_FACE_SHOWS_TO_DEG = 105
_EAST, _NORTH, _UP = np.eye(3)


@dataclass(frozen=True)
class Quad:
    texture: Texture
    top_left: Vector
    right: Vector
    """Its top edge, in metres."""
    down: Vector
    subject: int = -1
    """Which face or plate it shows."""
    is_glass: bool = False


@dataclass(frozen=True)
class Walker:
    subject: int
    front: Texture
    back: Texture
    start: Vector
    facing: Vector
    speed: float
    phase: float

    def quads(self, time_s: float, eye: Vector) -> Iterator[Quad]:
        """A figure that turns to the camera. People wander, change pace and bob, so none moves in a straight line."""
        wander = np.sin(np.array([0.45, 0.3, 11]) * time_s + self.phase * np.array([1, 2, 3])) * [0.3, 0.6, 0.02]
        foot = self.start + self.facing * self.speed * time_s + wander * (1 if self.speed else 0.1)
        sight = (eye - foot) * [1, 1, 0]
        sight /= np.linalg.norm(sight)
        shows_face = sight @ self.facing > np.cos(np.radians(_FACE_SHOWS_TO_DEG))
        texture = self.front if shows_face else self.back
        right = np.cross(_UP, sight) * texture.size_m[0] * (0.8 + 0.2 * abs(sight @ self.facing))
        top = _UP * texture.size_m[1]
        yield Quad(texture, foot + top - right / 2, right, -top, self.subject if shows_face else -1)


@dataclass(frozen=True)
class Car:
    subject: int
    """Of its southern plate; the northern one is the next."""
    faces: tuple[Texture, Texture, Texture]
    start: Vector
    speed: float
    phase: float

    def quads(self, time_s: float, eye: Vector) -> Iterator[Quad]:
        end, side, roof = self.faces
        middle = self.start + _NORTH * (self.speed * time_s + bool(self.speed) * 3 * np.sin(0.4 * time_s + self.phase))
        length, width, top = _NORTH * side.size_m[0], _EAST * end.size_m[0], _UP * end.size_m[1]
        for texture, outward, right, subject in (
            (end, -length, width, self.subject),
            (end, length, -width, self.subject + 1),
            (side, width, length, -1),
            (side, -width, -length, -1),
        ):
            if (eye - middle - outward / 2) @ outward > 0:
                yield Quad(texture, middle + (outward - right) / 2 + top, right, -top, subject)
        yield Quad(roof, middle - (length + width) / 2 + top, length, width)


@dataclass(frozen=True)
class Street:
    facades: textures.Pixels
    movers: list[Walker | Car]
    fixtures: list[Quad]
    kinds: list[str]
    """Of each subject."""

    def quads(self, time_s: float, eye: Vector) -> list[Quad]:
        return [*self.fixtures, *(quad for mover in self.movers for quad in mover.quads(time_s, eye))]


def populate(data: Path, part: str, length_m: float, duration_s: float, crowding: float, seed: int) -> Street:
    """At a `crowding` of 1, the survey rig sees about 40 faces and 15 plates in a panorama."""
    random = np.random.default_rng(seed)
    faces, plates = textures.face_cuttings(data, part), textures.plate_cuttings(data, part)
    street = Street(textures.facade(data, part, FACADE_HEIGHT_M), [], [], [])
    south, north = -_BEYOND_THE_RUN_M, length_m + _BEYOND_THE_RUN_M

    def start(x: float, y: float, velocity: Vector) -> Vector:
        """Such that it is at (x, y) as the camera passes."""
        return np.asarray([x, y, 0] - velocity * duration_s * min(max(y / length_m, 0), 1))

    def add_car(x: float, y: float, speed: float) -> None:
        faces = textures.car(plates[random.integers(len(plates))], random)
        street.movers.append(Car(len(street.kinds), faces, start(x, y, _NORTH * speed), speed, random.uniform(0, 7)))
        street.kinds.extend(["plate"] * 2)

    for y in random.uniform(south, north, round(crowding * (north - south) / _METRES_A_PERSON)):
        speed = 0 if random.random() < 0.3 else random.normal(1.35, 0.25)
        bearing = random.choice([0, np.pi]) if speed else random.uniform(0, 2 * np.pi)
        facing = np.array([np.sin(bearing), np.cos(bearing), 0])
        place = start(random.choice([-1, 1]) * random.uniform(7, 10.3), y, facing * speed)
        sides = textures.person(faces[random.integers(len(faces))], random)
        street.movers.append(Walker(len(street.kinds), *sides, place, facing, speed, random.uniform(0, 7)))
        street.kinds.append("face")
    for y in np.arange(south, north, _METRES_A_PARKING_PLACE):
        for x in (-5.3, 5.3):
            if random.random() < 0.45 * crowding:
                add_car(x + random.normal(0, 0.1), y + random.normal(0, 0.4), 0)
    for y in np.arange(south, north, _METRES_A_MOVING_CAR / crowding):
        add_car(-2.6, y + random.uniform(0, 15), -random.uniform(8, 10))

    for y in random.uniform(south, north, round((north - south) / 9)):
        trunk = textures.plain((*random.integers(40, 80, 3), 255), (random.uniform(0.15, 0.5), 5))
        foot = np.array([random.choice([-6.6, 6.6]), y, 0])
        street.fixtures.extend(Quad(trunk, foot + _UP * 5, way * trunk.size_m[0], -_UP * 5) for way in (_EAST, _NORTH))
    for y in random.uniform(south, north, round((north - south) / 40)):
        glass, foot = textures.pane(street.facades, (6, 2.6), random), np.array([random.choice([-6.8, 6.8]), y, 0])
        street.fixtures.append(Quad(glass, foot + _UP * 2.6, _NORTH * 6, -_UP * 2.6, is_glass=True))
    return street
