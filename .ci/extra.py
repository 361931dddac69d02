"""Print the requirements of one of the project's extras, to install them without building it again."""

import sys
from importlib import metadata

for requirement in metadata.requires("ortintrospect"):
    name, _, marker = requirement.partition(";")
    if marker.replace("'", '"').strip() == f'extra == "{sys.argv[1]}"':
        print(name.strip())
