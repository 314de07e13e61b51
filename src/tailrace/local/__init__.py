"""Running Tailrace on one machine: the programs, files and processes behind `tailrace dev`."""
