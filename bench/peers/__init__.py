"""The same work in other frameworks, each a program that is tuned as its users would tune it."""
