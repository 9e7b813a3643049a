"""The one way through a check. A `Unit` stands for one input, and each stage adds to it.

    inputs -> compile -> prove end to end -> explain what failed -> account for the image -> report
    options   subjects   proving             explaining             account

`checking` runs the stages, `options.Options` is all that they are told, and `results.Result` is all
that they say of a function.
"""
