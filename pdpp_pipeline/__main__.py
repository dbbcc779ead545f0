from pdpp_pipeline.cli import main

main()
