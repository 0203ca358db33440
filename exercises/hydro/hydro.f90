! Compressible flow of an ideal gas in a closed box, on a staggered mesh.
!
! Usage: hydro [DECK]. The deck is hydro.in by default; totals go to the screen and to hydro.out.
program hydro
  use, intrinsic :: iso_c_binding, only: c_bool
  use, intrinsic :: iso_fortran_env, only: output_unit
  use mpi_f08, only: mpi_2double_precision, mpi_allreduce, mpi_bcast, mpi_double_precision, &
                     mpi_finalize, mpi_in_place, mpi_init, mpi_minloc, mpi_sum
  use deck, only: dp, give_up, problem, read_deck
  use gpu, only: accelerate, block_time_step, block_totals, find_forces, keep_velocity, &
                 move_mesh, remap_cells, remap_nodes
  use halo, only: exchange
  use mesh, only: block, cell_x, cell_y, density, energy, grid, make_mesh, mass_flux_x, &
                  mass_flux_y, new_u, new_v, rank
  implicit none (type, external)

  real(dp), parameter :: longest_step = 0.04_dp, shortest_step = 1e-9_dp
  type(problem) :: setup
  character(1024) :: path
  real(dp) :: time, dt
  integer :: step, log_unit
  logical :: finished

  call mpi_init()
  path = "hydro.in"
  if (command_argument_count() > 0) call get_command_argument(1, path)
  setup = read_deck(trim(path))
  call make_mesh(setup)
  if (rank == 0) open (newunit=log_unit, file="hydro.out", status="replace", action="write")

  step = 0
  time = 0
  dt = longest_step
  call exchange(density)
  call exchange(energy)
  call summarise()

  finished = .false.
  do while (.not. finished)
    step = step + 1
    call find_forces(block)
    call choose_time_step()
    call lagrangian_step()
    call remap()
    time = time + dt
    finished = time > setup%end_time .or. step >= setup%end_step
    if (finished .or. mod(step, 10) == 0) call summarise()
  end do

  if (rank == 0) print "(a, i0, a, f0.6)", "finished after ", step, " steps, at time ", time
  call mpi_finalize()

contains

  subroutine choose_time_step()
    real(dp) :: least(2), position(2)
    integer :: cell(2)

    least = [block_time_step(block, cell), real(rank, dp)]
    call mpi_allreduce(mpi_in_place, least, 1, mpi_2double_precision, mpi_minloc, grid)
    dt = min(least(1), 1.5_dp * dt, longest_step)
    if (.not. least(1) > shortest_step) call give_up("the time step has become too small")

    if (step == 1 .or. mod(step, 100) == 0) then
      position = [cell_x(cell(1)), cell_y(cell(2))]
      call mpi_bcast(position, 2, mpi_double_precision, nint(least(2)), grid)
      if (rank == 0) print "(a, es9.3, a, f7.3, a, f7.3)", "dt ", dt, &
        " is set by the cell at x =", position(1), ", y =", position(2)
    end if
  end subroutine choose_time_step

  subroutine lagrangian_step()
    call accelerate(block, dt)
    call exchange(new_u, points_along=1)
    call exchange(new_v, points_along=2)
    if (move_mesh(block, dt) > 0) call give_up("a cell has turned inside out")
    call exchange(density)
    call exchange(energy)
  end subroutine lagrangian_step

  ! The two sweeps swap their order at each step, so that neither axis is favoured.
  subroutine remap()
    integer :: sweep, axis

    do sweep = 1, 2
      axis = 1 + mod(step + sweep, 2)
      call remap_cells(block, axis - 1, logical(sweep == 1, c_bool))
      call exchange(density)
      call exchange(energy)
      if (axis == 1) call exchange(mass_flux_x, points_along=1)
      if (axis == 2) call exchange(mass_flux_y, points_along=2)
      call remap_nodes(block, axis - 1, logical(sweep == 1, c_bool))
      call exchange(new_u, points_along=1)
      call exchange(new_v, points_along=2)
    end do
    call keep_velocity(block)
  end subroutine remap

  subroutine summarise()
    real(dp), parameter :: gas_gamma = 1.4_dp
    character(8), parameter :: columns(7) = [character(8) :: &
      "volume", "mass", "density", "pressure", "internal", "kinetic", "total"]
    real(dp) :: totals(4), row(7)

    call block_totals(block, totals)
    call mpi_allreduce(mpi_in_place, totals, 4, mpi_double_precision, mpi_sum, grid)
    if (rank /= 0) return
    associate (volume => totals(1), mass => totals(2), internal => totals(3), kinetic => totals(4))
      row = [volume, mass, mass / volume, (gas_gamma - 1) * internal / volume, internal, kinetic, &
             internal + kinetic]
    end associate
    if (step == 0) write (output_unit, "(10x, 7a10)") adjustr(columns)
    write (output_unit, "(a, i5, 7f10.5)") "step:", step, row
    if (step == 0) write (log_unit, "(12x, 7a21)") adjustr(columns)
    write (log_unit, "(a, i7, 7es21.12)") "step:", step, row
    flush (log_unit)
  end subroutine summarise

end program hydro
