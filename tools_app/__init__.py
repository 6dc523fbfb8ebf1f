"""What can be called: tools, their links and history, and the runtime that runs them."""
