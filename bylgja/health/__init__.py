"""Works out the state of each source and of the machine, and the cause of any problem.

Start at `report`. It loads each source's recent runs with `history`, and `diagnosis` judges them.
"""
