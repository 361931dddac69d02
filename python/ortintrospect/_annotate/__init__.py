"""`model annotate`: a copy of a model with the types, shapes and input names that its libraries give."""
