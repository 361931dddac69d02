"""Tiny valid files in the formats that kernels most often decode. No search would hit on one by chance.

Each format writes the numbers of its headers through a `Field`, so that one of them can be changed while the
checksums stay right.
"""

import itertools
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial

Field = Callable[[int, int], int]  # It takes a number and its width in bits, and gives the number to write.
Format = Callable[[Field], bytes]


def _wav(field: Field, channels: int, bits: int, encoding: int) -> bytes:
    samples, rate, frame = bytes(range(48)), 16_000, channels * bits // 8
    layout = [field(16, 32), field(encoding, 16), field(channels, 16), field(rate, 32)]
    layout += [field(rate * frame, 32), field(frame, 16), field(bits, 16)]
    chunks = b"WAVEfmt " + struct.pack("<IHHIIHH", *layout)
    chunks += b"LIST" + struct.pack("<I", field(4, 32)) + b"INFO"
    chunks += b"data" + struct.pack("<I", field(len(samples), 32)) + samples
    return b"RIFF" + struct.pack("<I", field(len(chunks), 32)) + chunks


def _bits(*numbers: tuple[int, int]) -> bytes:
    """Pack numbers, each with its width, from the highest bit down. The widths add up to whole bytes."""
    text = "".join(f"{number:0{width}b}" for number, width in numbers)
    return int(text, 2).to_bytes(len(text) // 8, "big")


def _flac_checksum(data: bytes, polynomial: int, width: int) -> bytes:
    remainder = 0
    for bit in f"{int.from_bytes(data, 'big'):b}" + "0" * width:
        remainder = remainder << 1 | int(bit)
        remainder ^= polynomial if remainder >> width else 0
    return _bits((remainder, width))


def _flac(field: Field, channels: int) -> bytes:
    """Make one frame of 16 samples for each channel, which are stored as they are."""

    def sized(number: int, width: int) -> tuple[int, int]:
        return field(number, width), width

    samples, last_block = 16, (0x80, 8)
    block_sizes = sized(samples, 16), sized(samples, 16), (0, 48)
    form = sized(16_000, 20), sized(channels - 1, 3), sized(15, 5), sized(samples, 36)
    stream = _bits(last_block, sized(34, 24), *block_sizes, *form, (0, 128))
    # 0x60: the block's size follows, and the rate is the stream's. 8: samples have 16 bits.
    header = _bits((0xFFF8, 16), (0x60, 8), sized(channels - 1, 4), (8, 4), (0, 8), sized(samples - 1, 8))
    frame = header + _flac_checksum(header, 0x107, 8) + (b"\2" + bytes(range(2 * samples))) * channels
    return b"fLaC" + stream + frame + _flac_checksum(frame, 0x18005, 16)


def _mp3(field: Field) -> bytes:
    """Make three silent frames of MPEG-1 layer III: mono, with 32 kbit/s at 32 kHz."""
    bit_rate, sample_rate, mode = field(1, 4), field(2, 2), field(3, 2)
    header = _bits((0xFFFB, 16), (bit_rate, 4), (sample_rate, 2), (0, 2), (mode, 2), (0, 6))
    return header.ljust(144, b"\0") * 3


def _png(field: Field, colour_type: int, bytes_per_pixel: int, depth: int = 8) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", field(len(content), 32)) + kind + content + checksum

    width, height = 3, 5
    header = [field(width, 32), field(height, 32), field(depth, 8), field(colour_type, 8), 0, 0, field(0, 8)]
    rows = b"".join(bytes([row_filter, *[0] * width * bytes_per_pixel]) for row_filter in range(height))
    palette = chunk(b"PLTE", bytes(range(6))) if colour_type == 3 else b""
    chunks = (
        chunk(b"IHDR", struct.pack(">IIBBBBB", *header)) + palette + chunk(b"IDAT", zlib.compress(rows, 0))
    )
    return b"\x89PNG\r\n\x1a\n" + chunks + chunk(b"IEND", b"")


def _jpeg(field: Field, samplings: tuple[int, ...]) -> bytes:
    """Make a flat baseline image. `samplings` has a byte for each component, with its two factors."""

    def segment(marker: int, content: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, field(len(content) + 2, 16)) + content

    side, components = 16, range(1, len(samplings) + 1)
    frame = struct.pack(">BHHB", field(8, 8), field(side, 16), field(side, 16), field(len(samplings), 8))
    frame += bytes(byte for each in components for byte in (each, field(samplings[each - 1], 8), 0))
    scan = bytes([len(samplings), *(byte for each in components for byte in (each, 0)), 0, 63, 0])
    # In both Huffman tables the bits 00 stand for 0. So four zero bits are a block without any detail.
    codes = bytes([0, 2, *[0] * 14, 0, 1])
    blocks = 4 + 4 * (len(samplings) - 1) // (4 if samplings[0] == 0x22 else 1)
    segments = [
        segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
        segment(0xDB, bytes([0, *[1] * 64])),
        segment(0xC0, frame),
        segment(0xC4, b"\x00" + codes + b"\x10" + codes),
        segment(0xDA, scan),
    ]
    return b"\xff\xd8" + b"".join(segments) + bytes(blocks // 2) + b"\xff\xd9"


def _bmp(field: Field, bits: int) -> bytes:
    width, height, colours = 3, 2, 2 if bits == 8 else 0
    pixels = bytes([1, 0, 1, 0]) * (height * ((width * bits + 31) // 32))
    start = 54 + 4 * colours
    sizes = [
        field(start + len(pixels), 32),
        field(start, 32),
        field(40, 32),
        field(width, 32),
        field(height, 32),
    ]
    form = [field(1, 16), field(bits, 16), field(0, 32), field(len(pixels), 32), field(colours, 32)]
    return b"BM" + struct.pack("<I4xIIIIHHII8xI4x", *sizes, *form) + bytes(4 * colours) + pixels


def _pnm(field: Field, channels: int) -> bytes:
    header = f"P{6 if channels == 3 else 5}\n{field(3, 32)} {field(2, 32)}\n{field(255, 16)}\n"
    return header.encode() + bytes(range(6 * channels))


FORMATS: tuple[Format, ...] = (
    partial(_png, colour_type=2, bytes_per_pixel=3),
    partial(_wav, channels=1, bits=16, encoding=1),
    partial(_jpeg, samplings=(0x22, 0x11, 0x11)),
    partial(_jpeg, samplings=(0x11,)),
    partial(_flac, channels=2),
    _mp3,
    partial(_jpeg, samplings=(0x11, 0x11, 0x11)),
    partial(_png, colour_type=0, bytes_per_pixel=1),
    partial(_png, colour_type=3, bytes_per_pixel=1),
    partial(_png, colour_type=6, bytes_per_pixel=4),
    partial(_png, colour_type=4, bytes_per_pixel=4, depth=16),
    partial(_wav, channels=2, bits=16, encoding=1),
    partial(_wav, channels=3, bits=8, encoding=1),
    partial(_wav, channels=1, bits=24, encoding=1),
    partial(_wav, channels=2, bits=32, encoding=3),
    partial(_bmp, bits=24),
    partial(_bmp, bits=8),
    partial(_pnm, channels=3),
    partial(_pnm, channels=1),
)


@cache
def valid_file(write: Format) -> bytes:
    return write(lambda number, _bits: number)


def is_audio(write: Format) -> bool:
    """Whether the format holds a sound, and not an image."""
    return valid_file(write).startswith((b"RIFF", b"fLaC", b"\xff\xfb"))


def with_odd_fields(write: Format) -> Iterator[bytes]:
    """Give the file with each number in its headers, one at a time, a little off, 0, and very large."""
    fields: list[tuple[int, int]] = []

    def note(number: int, bits: int) -> int:
        fields.append((number, bits))
        return number

    write(note)
    for place, (number, bits) in enumerate(fields):
        wrapping = 2**bits - 8  # Added to an offset, with the size of a chunk's header, it makes no progress.
        odds = (
            number + 1,
            max(number - 1, 0),
            0,
            number * 4,
            256,
            2 ** (bits - 1) - 1,
            2**bits - 1,
            wrapping,
        )
        for odd in dict.fromkeys(each % 2**bits for each in odds):
            yield _with_field(write, place, odd)


def _with_field(write: Format, place: int, odd: int) -> bytes:
    places = itertools.count()
    return write(lambda number, _bits: odd if next(places) == place else number)
