"""The implementation of templates, on top of python-liquid.

`program` parses and renders a template in the Liquid `dialect`, with our `filters` and `dates`. `rendering`
enforces the limits, and `outputs` encodes the printed values. Only `outputs` can be imported without Liquid.
"""
