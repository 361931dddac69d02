"""Finding an op's attributes by calling its constructor and its shape function with generated nodes.

One such call is a *trial*, and "the code" is the function that it calls. Read the modules in this order:

- `nodes`, `trials` and `snapshots` make a node, run a trial, and compare the kernels that trials leave.
- `probe` remembers one function's trials. `guesses` and `call_sites` suggest values to try, and the second
  gets them from the library's machine code through `constants`.
- `repair` finds values that the code accepts. From there, `explorer` and `bulk` find every attribute.
- `required` and `defaults` decide about each attribute. `search` does all that for one function, and
  `private_values` marks what in its result is the user's.
- `other_machine` and `environment` drop the defaults that hold only here.
- `reregistration` finds the oldest usable release, and what a second registration does.
- `probing` runs all of it for a whole library, and `handler` takes the requests.
"""
