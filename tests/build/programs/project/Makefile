LEVEL = 1

level: level.c
	mpicc -O3 -DLEVEL=$(LEVEL) level.c -o level

clean:
	rm -f level
