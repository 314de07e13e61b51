"""A site's old comments, from a Disqus or WordPress export."""
