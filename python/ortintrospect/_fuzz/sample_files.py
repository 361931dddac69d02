"""Tiny valid files in the formats that kernels most often decode. No search would hit on one by chance.

Each format writes the numbers of its headers through a `Field`, so that one of them can be changed while the
checksums stay right.
"""

import hashlib
import itertools
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial

Field = Callable[[int, int], int]  # It takes a number and its width in bits, and gives the number to write.
Format = Callable[[Field], bytes]


def _unchanged(number: int, _bits: int) -> int:
    return number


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


def _flac(field: Field, channels: int, samples: int = 16) -> bytes:
    """Make one frame, whose samples are stored as they are."""

    def sized(number: int, width: int) -> tuple[int, int]:
        return field(number, width), width

    last_block = 0x80, 8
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


def _chunk(kind: bytes, content: bytes, field: Field = _unchanged) -> bytes:
    checksum = struct.pack(">I", zlib.crc32(kind + content))
    return struct.pack(">I", field(len(content), 32)) + kind + content + checksum


def _png(field: Field, colour_type: int, bytes_per_pixel: int, depth: int = 8) -> bytes:
    chunk = partial(_chunk, field=field)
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
    return write(_unchanged)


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


# Files that use more of their formats


@cache
def variants(audio: bool) -> list[bytes]:
    """List further sounds or images, for a kernel that has decoded a plain one."""
    if not audio:
        depths = {2: (8, 16), 6: (16,), 3: (1, 2, 4, 8), 0: (1, 2, 4, 8, 16)}  # by the type of colour
        return [_compressed_png(kind, depth) for kind in depths for depth in depths[kind]]
    waves = (_wav(_unchanged, 1, *each) for each in ((32, 1), (64, 3), (8, 6), (8, 7)))  # 6, 7: A-law, u-law
    long_blocks, short_blocks = "0" + "00111" + "11000" + "01111" + "0101010", "1100" + "00111" + "11000"
    mpeg = (1, 0, ""), (2, 4, ""), (2, 12, ""), (3, 6, long_blocks), (3, 7, short_blocks)
    return [_compressed_flac(), *waves, *itertools.starmap(_noisy_mpeg, mpeg)]


def _noise(size: int, mask: int) -> bytes:
    return bytes(byte & mask for byte in hashlib.shake_128(b"%d" % size).digest(size))


def _packed(bits: str) -> bytes:
    return _bits((int(bits, 2), len(bits)), *[(0, 1)] * (-len(bits) % 8))


def _compressed_png(colour_type: int, depth: int) -> bytes:
    """Make a square of noise, with optional chunks and with its data in several."""
    side, channels = 19, {2: 3, 6: 4}.get(colour_type, 1)
    rows = (bytes([y % 5]) + _noise((side * channels * depth + 7) // 8, mask=y) for y in range(side))
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # It leaves the fewest choices to a build of zlib.
    data = packer.compress(b"".join(rows)) + packer.flush()
    chunks = [(b"IHDR", struct.pack(">IIBB3x", side, side, depth, colour_type))]
    chunks += [(b"gAMA", struct.pack(">I", 45455)), (b"sRGB", b"\0"), (b"pHYs", bytes(9))]
    chunks += [(b"PLTE", _noise(3 << depth, 0xFF))] if colour_type == 3 else []
    chunks += [(b"tRNS", bytes(2 * channels))] if colour_type != 6 else []
    chunks += [(b"IDAT", part) for part in (data[:1], data[1:20], data[20:])]
    return b"\x89PNG\r\n\x1a\n" + b"".join(itertools.starmap(_chunk, [*chunks, (b"IEND", b"")]))


def _compressed_flac() -> bytes:
    """Make stereo frames with each fixed and each linear predictor, and each way to pair the channels."""

    def subframe(kind: int, width: int, precision: int) -> str:
        order = kind - 31 if kind >= 32 else kind - 8
        coefficients = f"{precision - 1:04b}01000" + f"{1:0{precision}b}" * order if kind >= 32 else ""
        residuals = "".join(("11", "010")[n % 2] for n in range(order, samples))  # -1 and 1, as Rice codes
        return f"0{kind:06b}0" + f"{5:0{width}b}" * order + coefficients + f"{1:010b}" + residuals

    kinds, samples = (*range(8, 13), *range(32, 64)), 39
    data = _flac(_unchanged, 2, samples)[:24] + struct.pack(">H16x", len(kinds) * samples)
    for number, (kind, pairing) in enumerate(zip(kinds, itertools.cycle((1, 8, 9, 10)))):
        # A channel that holds the difference has one more bit.
        bits = subframe(kind, 16 + (pairing == 9), 4) + subframe(kind, 16 + (pairing in (8, 10)), 15)
        header = bytes([0xFF, 0xF8, 0x60, pairing << 4 | 8, number, samples - 1])
        frame = header + _flac_checksum(header, 0x107, 8) + _packed(bits)
        data += frame + _flac_checksum(frame, 0x18005, 16)
    return data


def _noisy_mpeg(layer: int, mode: int, blocks: str) -> bytes:
    """Make three frames of MPEG-1 with 192 kbit/s at 32 kHz. `blocks` has layer III's windows and tables."""
    bit_rate, size = {1: (6, 288), 2: (10, 864), 3: (11, 864)}[layer]
    header = _bits((0x1FFF, 13), (4 - layer, 2), (1, 1), (bit_rate, 4), (8, 4), (mode, 4), (0, 4))
    granule = f"{900:012b}{60:09b}{170:08b}1010{blocks:0<23}101"  # its bits, pairs of values and gain
    start = header + _packed("0" * 20 + granule * 4) if blocks else header
    return (start + _noise(size - len(start), 0x77 if blocks else 0x31)) * 3
