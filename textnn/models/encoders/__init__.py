"""Encoders. Each is given a batch's distinct word vectors and its texts as places among them.

It returns one vector for each text, and states their `width`.
"""
