"""The use cases. Each service authorizes its caller and writes its own audit records."""
