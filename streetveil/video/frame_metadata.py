"""Applies the SEI allow-list to copied frames, and carries telemetry from source frames into encoded ones."""

from collections.abc import Iterable, Iterator
from typing import Any

from av.packet import Packet
from av.video.stream import VideoStream

from streetveil.video.bitstreams import NAL_SYNTAXES, START_CODE, Bitstream, split_annex_b_units
from streetveil.video.packets import replace_packet_data
from streetveil.video.sei import SeiMessage, build_sei_body, extract_telemetry, filter_copied_message

_CAPTIONS = "closed captions"
_OTHER_USER_DATA = "SEI user data other than recognised time, position and sensor settings"
_TELEMETRY = "per-frame time, position and sensor settings (SEI), which only H.264 and HEVC can hold"


class FrameMetadataFilter:
    """For one H.264 or HEVC source stream. `dropped` describes what the packets that it has returned lack."""

    def __init__(self, stream: VideoStream) -> None:
        self._bitstream = Bitstream(stream)
        self.dropped: set[str] = set()

    def filter_copied_packet(self, packet: Packet[Any]) -> Packet[Any]:
        """Returns `packet` itself if all of its SEI messages are allowed."""
        units, is_changed = [], False
        for unit in self._bitstream.split_units(packet):
            messages = self._bitstream.read_sei_messages(unit)
            kept = [self._record_loss(message, filter_copied_message(message)) for message in messages]
            is_changed |= kept != messages
            if kept == messages:
                units.append(bytes(unit))
            elif any(kept):
                header = bytes(unit[: len(NAL_SYNTAXES[self._bitstream.codec].sei_header)])
                units.append(header + build_sei_body(filter(None, kept)))
        if not is_changed:
            return packet
        filtered = replace_packet_data(packet, self._bitstream.join_units(units))
        for side_data in packet.iter_sidedata():
            filtered.set_sidedata(side_data)
        return filtered

    def carry_telemetry(
        self,
        source_packets: Iterable[Packet[Any]],
        source_packet_indices: Iterable[int],
        encoded_packets: Iterable[Packet[Any]],
        encoded_codec: str,
    ) -> Iterator[Packet[Any]]:
        """Yields each of `encoded_packets` with the telemetry of the source packet that coded the same frame.

        Args:
            source_packets: All non-empty packets of the source stream, in decoding order.
            source_packet_indices: For each encoded packet, its index in `source_packets`.
            encoded_packets: One for each frame, in presentation order and Annex B format.
            encoded_codec: FFmpeg's name for their codec.
        """
        indices = list(source_packet_indices)
        required_indices, unread = set(indices), enumerate(source_packets)
        pending: dict[int, list[SeiMessage]] = {}
        for index, packet in zip(indices, encoded_packets, strict=True):
            while index not in pending:
                source_index, source_packet = next(unread)
                if source_index in required_indices:
                    pending[source_index] = self._read_telemetry(source_packet)
            if (messages := pending.pop(index)) and encoded_codec in NAL_SYNTAXES:
                packet = _insert_sei_unit(packet, messages, encoded_codec)
            elif messages:
                self.dropped.add(_TELEMETRY)
            yield packet

    def _read_telemetry(self, packet: Packet[Any]) -> list[SeiMessage]:
        return [
            telemetry
            for unit in self._bitstream.split_units(packet)
            for message in self._bitstream.read_sei_messages(unit)
            if message.is_user_data and (telemetry := self._record_loss(message, extract_telemetry(message)))
        ]

    def _record_loss(self, message: SeiMessage, filtered: SeiMessage | None) -> SeiMessage | None:
        if filtered != message:
            self.dropped.add(_CAPTIONS if message.is_caption else _OTHER_USER_DATA)
        return filtered


def _insert_sei_unit(packet: Packet[Any], messages: list[SeiMessage], codec: str) -> Packet[Any]:
    """Inserts one NAL unit for each message, after the parameter sets and before the first slice."""
    syntax, units = NAL_SYNTAXES[codec], list(map(bytes, split_annex_b_units(memoryview(packet))))
    first_slice = next(
        index for index, unit in enumerate(units) if syntax.get_unit_type(unit) <= syntax.last_slice_type
    )
    units[first_slice:first_slice] = [syntax.sei_header + build_sei_body([message]) for message in messages]
    return replace_packet_data(packet, b"".join(START_CODE + unit.rstrip(b"\0") for unit in units))
