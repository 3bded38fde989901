from nextclick.pipeline.cli import main

main()
