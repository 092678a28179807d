"""The Client and its asyncio twin. Only `blocking` and `asynchronous` do I/O."""
