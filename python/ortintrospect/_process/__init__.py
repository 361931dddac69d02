"""Running foreign code in another process.

    caller ── spawns ──> guardian ── forks ──> worker ── forks ──> trials, and whatever a library starts

`client` is the caller's side, `guardian` cleans up however the others end, `inside` serves calls, and
`forked` gives a worker disposable copies of itself. All of the package's process handling, which is
specific to Linux, is here. This is crash isolation, not a sandbox.
"""
