"""`tonrail trial`: a small deposit, withdrawal and swap through the ordinary workflows."""
