"""Real decoders take each sample file, and the edits of text and bytes keep to their bounds."""

import io
import json
import random
import unicodedata
import wave

import numpy as np
import pytest

import ortintrospect
from ortintrospect._fuzz import contents, sample_files
from ortintrospect._util import encode
from support import real, scans

FILES = [sample_files.valid_file(each) for each in sample_files.FORMATS]


@pytest.fixture(scope="module")
def ops():
    return ortintrospect.load_ops(scans.scan(real.library("onnxruntime-extensions")), isolated=True)


def test_images_and_sounds_decode(ops):
    def decoded(op, starts):
        files = (np.frombuffer(each, np.uint8) for each in FILES if each.startswith(starts))
        return [ops[op](each).shape for each in files]

    assert decoded("DecodeImage", b"\x89PNG") == [(5, 3, 3)] * 5
    assert decoded("AudioDecoder", b"RIFF") == [(1, 24), (1, 24), (1, 48), (1, 16), (1, 12)]
    assert decoded("AudioDecoder", b"fLaC") == [(1, 32)]
    assert decoded("AudioDecoder", b"\xff\xfb") == [(1, 3 * 1152)]
    colour_jpegs = [each for each in FILES if each.startswith(b"\xff\xd8") and b"\xff\xc0\0\x11" in each]
    for each in colour_jpegs:  # That decoder overruns its buffer on a grey one.
        image = ops.DecodeImage(np.frombuffer(each, np.uint8))
        assert image.shape == (16, 16, 3) and (image == 128).all()
    assert len(colour_jpegs) == 2


def test_the_variants_decode(ops):
    images, sounds = (
        [np.frombuffer(each, np.uint8) for each in sample_files.variants(audio)] for audio in (False, True)
    )
    assert {ops.DecodeImage(each).shape for each in images} == {(19, 19, 3)}
    flac, waves, layer_1, layer_2 = 2 * 37 * 39, (12, 6, 48, 48), 3 * 2 * 384, 3 * 2 * 1152
    lengths = [ops.AudioDecoder(each).size for each in sounds]
    assert lengths == [flac, *waves, layer_1, layer_2, layer_2 // 2, layer_2, layer_2]


def test_the_mixed_text_has_each_unicode_category():
    assert len({unicodedata.category(each) for each in contents.MIXED_TEXT}) == 29  # all but the surrogates


def test_json_gets_valid_tokens_first_and_then_errors():
    documents = [contents._parse_json(each) for each in contents.json_edits('{"kept": 1}')]
    assert all(each["kept"] == 1 for each in documents[:8]) and documents.count(None) > 10
    assert contents.json_edits("{}") == contents.json_edits("a b") == []


def test_one_field_changes_at_a_time():
    write = sample_files.FORMATS[1]
    with wave.open(io.BytesIO(sample_files.valid_file(write))) as sound:
        assert sound.getparams()[:4] == (1, 2, 16000, 24)
    valid = np.frombuffer(sample_files.valid_file(write), np.uint8)
    changed = [
        np.flatnonzero(np.frombuffer(each, np.uint8) != valid) for each in sample_files.with_odd_fields(write)
    ]
    assert len(changed) > 50 and all(np.ptp(each) < 4 for each in changed if each.size)


def test_each_member_of_a_small_json_object_is_left_out_and_emptied():
    edits = map(contents._parse_json, contents.table_edits('{"model": {"type": "BPE"}, "pad": null}', []))
    assert [each for each in edits if each] == [
        {"pad": None},
        {"model": {}, "pad": None},
        {"model": {}, "pad": None},
        {"model": {"type": ""}, "pad": None},
        {"model": {"type": "BPE"}},
    ]


def test_edits_can_be_sent_and_json_mostly_stays_json():
    rng, start = random.Random(0), '{"vocab": {"a": 0, "b": 1}, "merges": ["a b"]}'
    edited = [contents.edit_text(start, ["model"], rng) for _ in range(300)]
    assert sum(contents._parse_json(each) not in (None, json.loads(start)) for each in edited) > 150
    text, data = start, FILES[0]
    for _ in range(3000):
        text, data = contents.edit_text(text, ["\u4e16"], rng), contents.edit_bytes(data, [b"IHDR"], rng)
        assert (
            len(text) <= contents.LONGEST and b"\0" not in encode(text) and len(data) < 2 * contents.LONGEST
        )
