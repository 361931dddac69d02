"""Tiny valid tables and vocabularies, for string attributes that a constructor parses."""

import base64
import functools
import json
import string
from collections.abc import Iterator, Mapping

from ortintrospect._fuzz.calls import Call
from ortintrospect._model import sentencepiece_model
from ortintrospect._util import decode
from ortintrospect.schema import Attribute

# Texts that belong together, each by a word that its attribute's name is likely to have. "" is the main one.
_TextSet = Mapping[str, str]

SENTENCE = "the cat sat, the cats' hat! 12"  # The vocabularies have its words, and their parts.
LONG_WORD = "a\xe9\u4e16\U0001f600" * 3  # It has each width of UTF-8, and is too long for a small string.
_MERGES = (("t", "h"), ("th", "e"), ("a", "t"), ("c", "at"), ("h", "at"))
_SPECIAL_TOKENS = ("<|endoftext|>", "<|startoftext|>", "<s>", "</s>", "<unk>", "<pad>")
_WORDS = ("the", "cat", "sat", "hat", "##s", "##at", ",", "!", "'", "12", "世", *string.ascii_lowercase)
_WORD_LIST = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS, LONG_WORD)
_TABLES: tuple[_TextSet, ...] = (
    {"": "the 1 2 3\ncat 4 5 6\nsat 7 8 9", "unk": "0 0 0"},
    {"": "the\t1 2 3\ncat\t4 5 6\nsat\t7 8 9", "unk": "0 0 0"},
    {"": "the\t0\ncat\t1\nsat\t2", "unk": "0"},
    {"": "1 2 3\n4 5 6\n7 8 9"},
    {"": "1,2,3"},
    {"": "the=1,cat=2,sat=3"},
    {"": "[[1, 2], [3, 4]]"},
)
PAIRS = f"the=1\ncat=2\n{LONG_WORD}=3"  # for an optional attribute, which may add to a vocabulary
PLAIN_TABLES = [texts[""] for texts in _TABLES if "\n" in texts[""]]


def is_free_text(attribute: Attribute) -> bool:
    """Whether it is a string that is not known to be one of a few words."""
    return attribute.type == "string" and not attribute.accepted


def with_vocabularies(call: Call) -> Iterator[Call]:
    """Give each table and vocabulary to the attributes that may hold one: those without a default."""
    names = [each.name for each in call.op.attributes if is_free_text(each) and not each.default]
    for texts in _text_sets():
        given = {name: texts[word] for name in names for word in texts if word and word in name.lower()}
        others = [name for name in names if name not in given]
        # A name that says what it holds spares us the others.
        likely = [name for name in others if any(word in name.lower() for word in ("vocab", "model"))]
        for name in likely or others:
            yield call.with_attributes({**given, name: texts[""]})


@functools.cache
def _text_sets() -> tuple[_TextSet, ...]:
    words = {word: number for number, word in enumerate(_WORD_LIST)}
    letters = enumerate((*string.printable[:95], "the", "cat", "at"), 1)
    ranked = enumerate((*(bytes([byte]) for byte in range(256)), b"th", b"the", b"at", b"cat"))
    return (
        {"": "\n".join(_WORD_LIST), "unk": "[UNK]", "suffix": "##"},
        {"": json.dumps(words), "unk": "[UNK]", "suffix": "##"},
        *_byte_pair_encodings(),
        {"": decode(_unigram_model())},
        {"": "\n".join(f"{number} {token!r} {len(token)}" for number, token in letters)},  # as RWKV has it
        {"": "\n".join(f"{base64.b64encode(token).decode()} {rank}" for rank, token in ranked)},  # tiktoken
        *_TABLES,
    )


def _byte_pair_encodings() -> Iterator[_TextSet]:
    """Give one byte-level vocabulary as GPT-2's two files, as a decoder's tables, and as tokenizer.json."""
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in visible]
    letters = {byte: chr(byte) for byte in visible} | {byte: chr(256 + n) for n, byte in enumerate(others)}
    tokens = [*_SPECIAL_TOKENS, *letters.values(), *map("".join, _MERGES)]
    ids, merges = {token: number for number, token in enumerate(tokens)}, list(map(" ".join, _MERGES))
    yield {"": _as_json(ids), "merge": "\n".join(["#version: 0.2", *merges])}
    yield {
        "": "\n".join(tokens),
        "byte": "\n".join(f"{ord(letter)}\t{byte}" for byte, letter in letters.items()),
        "added": f"{len(tokens)}\t<new>",
        "special": "0\n1",
    }
    added = [{"id": ids[token], "content": token, "special": True} for token in _SPECIAL_TOKENS]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    tokenizer = {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    }
    special = dict.fromkeys(("bos_token", "eos_token", "unk_token"), _SPECIAL_TOKENS[0])
    config = {"tokenizer_class": "GPT2Tokenizer", "model_max_length": 64, **special}
    yield {"": _as_json(tokenizer), "config": _as_json(config)}


def _unigram_model() -> bytes:
    space = "▁"
    return sentencepiece_model([space, *(space + word for word in _WORDS[:4]), "at", *_WORDS[6:], LONG_WORD])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
