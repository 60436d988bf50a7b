"""Says what each rule did with an event, by watching the engine take it."""
