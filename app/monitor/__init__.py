"""The monitor page.

`server` runs in the supervising process and writes the `journal`. `process` is a child that reads
the journal and the nodes' taps into a `state`, which `web` serves to the page.
"""
