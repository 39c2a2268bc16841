"""One view of a run, as a static report or as a local server that saves edits."""
