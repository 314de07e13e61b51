"""The edge's core: feeds and subscribers, and the one operation, *give this cursor what follows it*.

It does no I/O and reads no clock. It asks for reads and is given their results, and it writes to sinks.
"""
