"""Reading the wallet's history and processing each transaction."""
