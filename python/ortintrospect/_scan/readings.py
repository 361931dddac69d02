from ortintrospect._scan.attributes import readings_of as readings_of
