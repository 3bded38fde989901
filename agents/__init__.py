"""What runs inside a worker: Faust apps, settings, messages, transport and HTTP."""
