"""The former name of `compare_contract`."""

from ortintrospect._features.diff.libraries import compare_contract

compare = compare_contract
