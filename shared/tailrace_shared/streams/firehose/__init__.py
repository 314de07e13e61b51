"""Reading and trimming the firehose. The scripts that store entries write it, through lua/firehose.lua."""
