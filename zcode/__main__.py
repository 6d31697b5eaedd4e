from zcode.cli import main

main(prog_name="zcode")
