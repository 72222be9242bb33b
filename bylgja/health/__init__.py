"""Works out the state of each source and of the machine, with the cause of any trouble."""
