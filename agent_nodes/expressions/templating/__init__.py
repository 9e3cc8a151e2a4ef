"""The implementation of templates, on top of python-liquid.

`program` parses and renders a template in our dialect of Liquid, with our `filters` and `dates`. `rendering`
enforces the limits, and `outputs` encodes the printed values. Only `outputs` can be imported without Liquid.
"""
